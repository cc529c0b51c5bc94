//! Uploads on one queue while another copies each finished piece, and times the whole with events:
//! `cargo run -p davit --example overlap`.

use davit::MemoryKind;

const PIECE: usize = 1 << 20;
const PIECES: usize = 8;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let device = davit::devices().next().ok_or("there is no device")?;
    let (uploads, copies) = (device.create_queue()?, device.create_queue()?);
    let staged = device.buffer::<f32>(MemoryKind::Device, PIECES * PIECE)?;
    let mut result = device.buffer::<f32>(MemoryKind::Host, PIECES * PIECE)?;

    let start = uploads.record()?;
    for piece in 0..PIECES {
        let range = piece * PIECE..(piece + 1) * PIECE;
        uploads.write(staged.slice(range.clone())?, vec![piece as f32; PIECE])?;
        copies.wait_for(&uploads.record()?)?;
        copies.copy(result.slice(range.clone())?, staged.slice(range)?)?;
    }
    let end = copies.record()?;
    end.wait()?;

    let last = result.host_slice()?[PIECES * PIECE - 1];
    println!("{} ended with {last} after {:?}", device.info().name, end.duration_since(&start)?);
    Ok(())
}
