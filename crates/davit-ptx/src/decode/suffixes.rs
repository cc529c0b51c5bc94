//! The dotted suffixes of an opcode. A decoder takes those that it implements; if any is left
//! over, the instruction is refused. So no suffix is ever ignored by accident.

use davit_access::{Order, Scope};

use crate::error::{LoadError, LoadErrorKind, Result};
use crate::math::float::Modes;
use crate::math::rounding::Rounding;
use crate::types::Type;

/// Refuses the instruction in hand. Its name and line are filled in later.
pub fn unknown_form() -> LoadError {
    LoadError::new(LoadErrorKind::Unsupported, 0, "")
}

pub struct Suffixes<'s>(Vec<&'s str>);

impl<'s> Suffixes<'s> {
    pub fn split(opcode: &'s str) -> (&'s str, Self) {
        let mut parts = opcode.split('.');
        (parts.next().unwrap_or_default(), Self(parts.collect()))
    }

    pub fn are_all_taken(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the first suffix that has a meaning.
    pub fn take_with<T>(&mut self, meaning: fn(&str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.0.iter().enumerate().find_map(|(i, it)| Some((i, meaning(it)?)))?;
        self.0.remove(index);
        Some(value)
    }

    pub fn take(&mut self, name: &str) -> bool {
        let index = self.0.iter().position(|it| *it == name);
        index.map(|index| self.0.remove(index)).is_some()
    }

    /// Takes one of these, and gives its value.
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(name, _)| self.take(name)).map(|it| it.1)
    }

    pub fn required<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choice(choices).ok_or_else(unknown_form)
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.take_with(Type::named).ok_or_else(unknown_form)
    }

    /// The length of a vector, or 1.
    pub fn vector(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn float_modes(&mut self) -> Modes {
        use Rounding::*;
        let whole = self.choice(&[("rni", Nearest), ("rzi", Zero), ("rmi", Down), ("rpi", Up)]);
        let rounding = whole
            .or_else(|| self.choice(&[("rn", Nearest), ("rz", Zero), ("rm", Down), ("rp", Up)]));
        Modes {
            rounding: rounding.unwrap_or_default(),
            to_integral: whole.is_some(),
            flushes: self.take("ftz"),
            saturates: self.take("sat"),
            stays_finite: self.take("satfinite"),
            rectifies: self.take("relu"),
            propagates_nan: self.take("NaN"),
        }
    }

    pub fn order(&mut self) -> Option<Order> {
        self.choice(&[
            ("relaxed", Order::Relaxed),
            ("acquire", Order::Acquire),
            ("release", Order::Release),
            ("acq_rel", Order::AcquireRelease),
            ("sc", Order::Sequential),
        ])
    }

    pub fn scope(&mut self) -> Option<Scope> {
        self.take_with(|name| match name {
            // Launches have no clusters, so each block is one.
            "cta" | "cluster" => Some(Scope::Team),
            "gpu" | "gl" => Some(Scope::Device),
            "sys" => Some(Scope::System),
            _ => None,
        })
    }

    /// Takes the hints for caches, which change no result.
    pub fn drop_cache_hints(&mut self) {
        self.0.retain(|it| {
            let is_operator = matches!(*it, "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "nc");
            let is_policy = it.starts_with("L1") || it.starts_with("L2") && *it != "L2::cache_hint";
            !(is_operator || is_policy || *it == "weak")
        });
    }
}
