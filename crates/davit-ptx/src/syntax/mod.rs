//! From PTX text to declarations and statements. No name is resolved here.
#![forbid(unsafe_code)]

pub mod lexer;
pub mod statement;
pub mod unit;
pub mod variable;
