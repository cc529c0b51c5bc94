//! Calls from a kernel to the host: the product's channel, port, services and `printf`, on one
//! thread, against a client that sends whatever the input says.
//!
//! They are compiled here against stand-ins. This crate is also their `libc`, so a service can call
//! only what `fence` defines: no file is opened, no command runs and the process goes on.
#![no_main]
#![allow(dead_code, reason = "the product's modules are compiled in whole")]

extern crate self as libc;

#[path = "../../../crates/davit/src/rpc/channel.rs"]
mod channel;
mod client;
mod device;
mod fence;
mod heap;
#[path = "../../../crates/davit/src/rpc/port.rs"]
mod port;
#[path = "../../../crates/davit/src/rpc/printf.rs"]
mod printf;
#[path = "../../../crates/davit/src/rpc/services.rs"]
mod services;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard};

use channel::Channel;
use client::{CLIENT, Call, Client};
use davit_hal::{DeviceKind, Direction, Error, ErrorKind, MemoryKind, Result, Symbol, Transfer};
use device::{self as server, Allocation, Device, Image};
use fence::*;
use port::{Packet, Port};
use services::Services;

fn fault(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::KernelFault, message)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

fn on_server_thread() -> bool {
    false
}

/// Where the server would wait, the client takes its turn.
#[derive(Default)]
struct Backoff {}

impl Backoff {
    fn pause(&mut self) {
        CLIENT.with_borrow_mut(Client::take_turn);
    }
}

/// Leaves a call that cannot return. A panic would be a finding; this is not.
fn abandon_call() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [layout, input @ ..] = input else { return };
    let image = Image::new(layout & 1 == 1, [1, 2, 32, 64, 65][usize::from(layout >> 1) % 5]);
    let Ok(Some(channel)) = Channel::connect(Device, &image) else {
        return assert!(image.lanes > 64);
    };
    CLIENT.set(Client::new(&image, input));
    let (mut services, mut has_failed) = (Services::default(), false);
    let launch = channel.serve_during(|| {
        while let Some(index) = CLIENT.with_borrow_mut(Client::open) {
            has_failed |= answer(&channel, index, &mut services);
        }
        Ok(())
    });
    assert_eq!(launch.is_err(), has_failed);
});

/// Serves one call, and says whether it failed.
fn answer(channel: &Channel, index: u32, services: &mut Services) -> bool {
    let mut port = Port::open(channel, index).expect("the server sees the call");
    let opcode = port.opcode();
    fence::begin_call(opcode);
    let outcome = catch_unwind(AssertUnwindSafe(|| match channel.earlier_failure(index, opcode) {
        Some(error) => Err(error),
        None => services.serve(&mut port),
    }));
    port.close(!matches!(outcome, Ok(Ok(()))));
    let call = CLIENT.with_borrow_mut(Client::close);
    match outcome {
        Ok(Ok(())) => check_effects(&call, &fence::written()),
        Ok(Err(error)) => {
            channel.fail(index, opcode, error);
            return true;
        }
        Err(_) => {}
    }
    false
}

/// Each lane's bytes are written whole, in order, and the lane is told how many they were.
fn check_effects(call: &Call, written: &[Vec<u8>]) {
    let counts = call.lanes.iter().map(|lane| lane.last_answer[0]);
    match call.opcode.wrapping_sub(client::LIBC) {
        2 | 3 => {
            assert!(call.lanes.iter().map(|lane| lane.first_stream()).eq(written));
            assert!(counts.eq(written.iter().map(|bytes| bytes.len() as u64)));
        }
        21 | 22 | 24 | 25 => {
            let printed = counts.zip(&call.lanes).filter(|(count, _)| *count != u64::MAX);
            assert_eq!(printed.clone().count(), written.len());
            for ((count, lane), text) in printed.zip(written) {
                assert_eq!(count, text.len() as u64);
                let literal = lane.first_stream().split(|byte| b"%\0".contains(byte)).next();
                assert!(text.starts_with(literal.unwrap()));
            }
        }
        4 | 5 | 23 | 26 => {}
        _ => assert!(written.is_empty()),
    }
}
