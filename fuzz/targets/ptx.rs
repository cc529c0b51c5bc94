//! PTX: parsing, linking and decoding it. A form feed starts another text of the same module.
#![no_main]

use davit_ptx::{Device, LoadError, Module};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let texts: Vec<_> = input.split('\x0C').collect();
    let has_a_place = |error: &LoadError| {
        let lines = texts[error.text].split(['\n', '\0']).count();
        assert!((1..=lines).contains(&(error.line as usize)), "{error:?}");
        assert!(!error.cause.is_empty());
    };
    let device = Device::new().expect("there is address space for a device");
    device.set_memory_limit(16 << 20);
    let module = match Module::load(&device, texts.iter().map(|it| (*it).into()).collect()) {
        Ok(module) => module,
        Err(error) => return has_a_place(&error),
    };
    let errors = module.errors();
    errors.iter().for_each(has_a_place);
    for name in module.kernel_names().take(8) {
        match module.kernel(name) {
            Ok(Some(kernel)) => {
                assert!(kernel.parameters().is_sorted_by(|a, b| a.end <= b.start));
            }
            // A public variable of another text may have the name.
            Ok(None) => assert!(texts.len() > 1 || input.contains(".alias")),
            Err(error) => assert!(errors.contains(&error) || input.matches(name).count() > 1),
        }
    }
    for global in module.globals().filter(|it| it.bytes > 0) {
        assert_eq!(device.object(global.address).map(|it| it.bytes), Some(global.bytes));
    }
});
