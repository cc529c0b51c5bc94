//! Runs the kernel of `examples/squares.c` on the first device that accepts its image, and answers
//! its calls: `cargo run -p davit --example rpc squares.so`.

use davit::{Args, Grid, MemoryKind, Reply};

const SQUARE: u32 = 0x0100_0000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let image = std::fs::read(std::env::args_os().nth(1).ok_or("usage: rpc IMAGE")?)?;
    let device = davit::devices().find(|device| device.check_image(&image).is_ok());
    let device = device.ok_or("no device accepts the image")?;
    device.platform().register_rpc_callback(|port| {
        if port.opcode() != SQUARE {
            return Ok(Reply::NotMine);
        }
        port.reply(|packet| packet[0] *= packet[0])?;
        Ok(Reply::Handled)
    });

    // SAFETY: the user vouches for the image.
    let kernel = unsafe { device.load(&image) }?.kernel("squares")?;
    let queue = device.create_queue()?;
    let out = device.buffer::<u64>(MemoryKind::Device, 4)?;
    // SAFETY: the kernel takes one pointer, and writes one element for each work-item.
    unsafe { queue.launch(&kernel, &Grid::new([2], [2]), &Args::new().buffer(&out)) }?;
    println!("squares: {:?}", queue.read(&out)?);
    Ok(())
}
