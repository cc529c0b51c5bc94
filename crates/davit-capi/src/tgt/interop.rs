//! The `interop` construct and its query routines.
//!
//! Every form finishes before it returns, `nowait` too, and meets its dependences first, whether
//! or not there is an object.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;

use davit_llvm::interop::{Context, ContextFlags, Dependences, Preference};
use davit_omp::routines::interop::{self, Property, Value};
use davit_omp::{Site, libomp_functions};

use super::{array, entry_points};

/// An `omp_interop_t`; 0 is `omp_interop_none`.
type Handle = usize;

// The values of `omp_interop_rc_t`.
const NO_VALUE: c_int = 1;
const SUCCESS: c_int = 0;
const EMPTY: c_int = -1;
const OUT_OF_RANGE: c_int = -2;
const TYPE_INT: c_int = -3;
const TYPE_POINTER: c_int = -4;
const TYPE_STRING: c_int = -5;
const OTHER: c_int = -6;

/// What the `__tgt_` calls return for a failure.
const FAILED: c_int = -1;

/// `omp_interop_property_t` from -1 down, with each one's name.
const PROPERTIES: [(Property, &CStr); 9] = [
    (Property::RuntimeId, c"fr_id"),
    (Property::RuntimeName, c"fr_name"),
    (Property::VendorId, c"vendor"),
    (Property::VendorName, c"vendor_name"),
    (Property::DeviceNumber, c"device_num"),
    (Property::Platform, c"platform"),
    (Property::Device, c"device"),
    (Property::Context, c"device_context"),
    (Property::Queue, c"targetsync"),
];

libomp_functions! {
    WAIT_FOR = c"__kmpc_omp_wait_deps": unsafe extern "C" fn(usize, c_int, c_int, usize, c_int, usize);
}

/// Waits for a construct's dependences.
///
/// # Safety
/// The lists are the compiler's, and `thread` is libomp's global number for this thread.
unsafe fn wait_for(dependences: Option<&Dependences>, site: usize, thread: c_int) {
    if let Some(&Dependences { count, unaliased_count, list, unaliased_list }) = dependences
        && (count > 0 || unaliased_count > 0)
        && let Some(wait) = WAIT_FOR.get()
    {
        // SAFETY: the lists are in libomp's own layout, and the thread is the calling one.
        unsafe { wait(site, thread, count, list, unaliased_count, unaliased_list) }
    }
}

fn synchronize(handle: Handle, site: usize) -> Option<()> {
    interop::find(handle, Site(site)).map(|object| object.synchronize(Site(site)))
}

fn property(id: c_int) -> Option<(Property, &'static CStr)> {
    // -1 is the first, and an id that is not negative is out of range.
    PROPERTIES.get(!id as usize).copied()
}

fn value(handle: Handle, id: c_int) -> Result<Value, c_int> {
    let object = interop::find(handle, Site::NONE).ok_or(EMPTY)?;
    object.get(property(id).ok_or(OUT_OF_RANGE)?.0).ok_or(NO_VALUE)
}

/// The bits of a property's value, or 0 and an error in `code`. `wanted` is the type that the caller
/// takes: `TYPE_INT`, `TYPE_POINTER` or `TYPE_STRING`.
fn query(handle: Handle, id: c_int, wanted: c_int, code: Option<&mut c_int>) -> usize {
    let outcome = value(handle, id).and_then(|value| {
        let (bits, actual) = match value {
            Value::Integer(number) => (number as usize, TYPE_INT),
            Value::Ordinal(number) if wanted != TYPE_POINTER => (number, TYPE_INT),
            Value::Ordinal(address) | Value::Pointer(address) => (address, TYPE_POINTER),
            Value::Text(text) => (text.as_ptr() as usize, TYPE_STRING),
        };
        if actual == wanted { Ok(bits) } else { Err(actual) }
    });
    if let Some(code) = code {
        *code = outcome.err().unwrap_or(SUCCESS);
    }
    outcome.unwrap_or(0)
}

entry_points! {
    fn __tgt_interop_init(site: usize, thread: c_int, object: &mut Handle, _type: c_int, device: c_int, count: c_int, list: usize) {
        // SAFETY: the compiler passes its lists and the number of this thread.
        unsafe { wait_for(Some(&Dependences { count, list, ..Dependences::default() }), site, thread) };
        *object = interop::create(device.into(), &[], None, Site(site)).unwrap_or(0);
    }

    fn __tgt_interop_use(site: usize, thread: c_int, object: &Handle, _device: c_int, count: c_int, list: usize) {
        // SAFETY: the compiler passes its lists and the number of this thread.
        unsafe { wait_for(Some(&Dependences { count, list, ..Dependences::default() }), site, thread) };
        synchronize(*object, site);
    }

    fn __tgt_interop_destroy(site: usize, thread: c_int, object: &mut Handle, _device: c_int, count: c_int, list: usize) {
        // SAFETY: the compiler passes its lists and the number of this thread.
        unsafe { wait_for(Some(&Dependences { count, list, ..Dependences::default() }), site, thread) };
        interop::destroy(*object, Site(site));
        *object = 0;
    }

    fn __tgt_interop_get(
        site: usize, _type: c_int, device: i64, count: c_int, preferences: *const Preference,
        context: &Context, dependences: Option<&Dependences>,
    ) -> Handle {
        // SAFETY: the compiler passes its lists and the number of this thread.
        unsafe { wait_for(dependences, site, context.thread) };
        // SAFETY: the compiler passes `count` preferences.
        let preferences = unsafe { array(preferences, count.max(0) as usize) };
        let runtimes: Vec<_> = preferences.iter().map(|it| it.runtime).collect();
        let owner = context.flags.contains(ContextFlags::IMPLICIT).then_some(context.thread);
        interop::create(device, &runtimes, owner, Site(site)).unwrap_or(0)
    }

    fn __tgt_interop_use60(site: usize, object: Handle, context: &Context, dependences: Option<&Dependences>) -> c_int {
        // SAFETY: the compiler passes its lists and the number of this thread.
        unsafe { wait_for(dependences, site, context.thread) };
        synchronize(object, site).map_or(FAILED, |()| SUCCESS)
    }

    fn __tgt_interop_release(site: usize, object: Handle, context: &Context, dependences: Option<&Dependences>) -> c_int {
        // SAFETY: the compiler passes its lists and the number of this thread.
        unsafe { wait_for(dependences, site, context.thread) };
        interop::destroy(object, Site(site)).map_or(FAILED, |()| SUCCESS)
    }

    fn __tgt_target_sync(site: usize, thread: c_int) {
        interop::synchronize_owned(thread, Site(site));
    }

    fn ompx_interop_add_completion_callback(object: Handle, callback: Option<unsafe extern "C" fn(Handle, usize)>, data: usize) -> c_int {
        let (Some(found), Some(callback)) = (interop::find(object, Site::NONE), callback) else {
            return OTHER;
        };
        // SAFETY: the program answers for its callback and its data.
        found.on_completion(move || unsafe { callback(object, data) });
        SUCCESS
    }

    fn omp_get_interop_int(object: Handle, id: c_int, code: Option<&mut c_int>) -> usize {
        query(object, id, TYPE_INT, code)
    }

    fn omp_get_interop_ptr(object: Handle, id: c_int, code: Option<&mut c_int>) -> usize {
        query(object, id, TYPE_POINTER, code)
    }

    fn omp_get_interop_str(object: Handle, id: c_int, code: Option<&mut c_int>) -> usize {
        query(object, id, TYPE_STRING, code)
    }

    fn omp_get_interop_name(_object: Handle, id: c_int) -> *const c_char {
        property(id).map_or(null(), |(_, name)| name.as_ptr())
    }

    fn omp_get_interop_type_desc(object: Handle, id: c_int) -> *const c_char {
        match value(object, id) {
            Ok(Value::Integer(_) | Value::Ordinal(_)) => c"int".as_ptr(),
            Ok(Value::Pointer(_)) => c"void *".as_ptr(),
            Ok(Value::Text(_)) => c"const char *".as_ptr(),
            Err(_) => null(),
        }
    }

    fn omp_get_interop_rc_desc(_object: Handle, code: c_int) -> *const c_char {
        let text = match code {
            NO_VALUE => c"the device has no such property",
            SUCCESS => c"success",
            EMPTY => c"the object is omp_interop_none",
            OUT_OF_RANGE => c"no property has that number",
            TYPE_INT => c"the property is an integer; use omp_get_interop_int",
            TYPE_POINTER => c"the property is a pointer; use omp_get_interop_ptr",
            TYPE_STRING => c"the property is a string; use omp_get_interop_str",
            OTHER => c"the call failed",
            _ => return null(),
        };
        text.as_ptr()
    }
}

super::behind_libomp! {
    omp_get_interop_int = omp_get_interop_int(object: Handle, id: c_int, code: Option<&mut c_int>) -> usize;
    omp_get_interop_ptr = omp_get_interop_ptr(object: Handle, id: c_int, code: Option<&mut c_int>) -> usize;
    omp_get_interop_str = omp_get_interop_str(object: Handle, id: c_int, code: Option<&mut c_int>) -> usize;
    omp_get_interop_name = omp_get_interop_name(object: Handle, id: c_int) -> *const c_char;
    omp_get_interop_type_desc = omp_get_interop_type_desc(object: Handle, id: c_int) -> *const c_char;
    // libomp asks for it by this misspelt name.
    omp_get_interop_rec_desc = omp_get_interop_rc_desc(object: Handle, code: c_int) -> *const c_char;
    omp_get_interop_rc_desc = omp_get_interop_rc_desc(object: Handle, code: c_int) -> *const c_char;
}
