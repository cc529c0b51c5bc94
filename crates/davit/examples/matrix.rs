//! Runs the matrix product of `examples/matrix.c` on every device that accepts its image, and checks
//! each result: `cargo run -p davit --example matrix matrix.spv`.

use davit::{Args, Grid, MemoryKind};

const TILE: u32 = 16;
const SIZE: usize = 128;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let image = std::fs::read(std::env::args_os().nth(1).ok_or("usage: matrix IMAGE")?)?;
    let devices: Vec<_> = davit::devices().filter(|d| d.check_image(&image).is_ok()).collect();
    if devices.is_empty() {
        return Err("no device accepts the image; `davit devices` says why".into());
    }
    // Small whole numbers, so that the sums are exact in any order.
    let matrix = |period| (0..SIZE * SIZE).map(|at| (at % period) as f32).collect::<Vec<_>>();
    let (a, b) = (matrix(7), matrix(5));
    let element = |at| (0..SIZE).map(|k| a[at / SIZE * SIZE + k] * b[k * SIZE + at % SIZE]).sum();
    let expected: Vec<f32> = (0..SIZE * SIZE).map(element).collect();

    for device in devices {
        println!("{} ({})", device.info().name, device.platform().backend().name());
        // SAFETY: the user vouches for the image.
        let kernel = unsafe { device.load(&image) }?.kernel("multiply")?;
        let queue = device.create_queue()?;
        let product = device.buffer::<f32>(MemoryKind::Device, SIZE * SIZE)?;
        let (a, b) = (device.buffer_from(&a)?, device.buffer_from(&b)?);
        let args = Args::new().value(SIZE as u32).buffer(&a).buffer(&b).buffer(&product);
        // SAFETY: the arguments match, and there is one work-item for each element.
        unsafe { queue.launch(&kernel, &Grid::new([SIZE as u32 / TILE; 2], [TILE; 2]), &args) }?;
        if queue.read(&product)? != expected {
            return Err("the product is wrong".into());
        }
        println!("  all {} elements are right", expected.len());
    }
    Ok(())
}
