//! The byte form of messages and records: little-endian fields in order, with a tag byte for each
//! enum and a length before each list. Both ends are one build, so it has no versions.
#![forbid(unsafe_code)]

use std::ops::Range;

pub trait Wire<'a>: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// `None` if the input is cut short or damaged.
    fn take(input: &mut &'a [u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Wire<'_> for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(input.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
integers!(u8, u16, u32, i32, u64, usize, isize);

impl Wire<'_> for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl<'a> Wire<'a> for &'a [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        out.extend_from_slice(self);
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let length = usize::take(input)?;
        input.split_off(..length)
    }
}

impl Wire<'_> for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(Self::from_utf8_lossy(<&[u8]>::take(input)?).into())
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|element| element.put(out));
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl Wire<'_> for davit_omp::Convention {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (tag, all) =
            (u8::take(input)?, [Self::NoEnvironment, Self::EnvironmentFirst, Self::Indirect]);
        all.into_iter().find(|&it| it as u8 == tag)
    }
}

impl Wire<'_> for Range<usize> {
    fn put(&self, out: &mut Vec<u8>) {
        self.start.put(out);
        self.end.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(usize::take(input)?..usize::take(input)?)
    }
}

/// Defines structs and enums that have a byte form. Their lifetime, if any, is `'a`.
macro_rules! wire_types {
    () => {};
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* }
        $($rest:tt)*
    ) => {
        $(#[$meta])*
        pub struct $name { $($(#[$field_meta])* pub $field: $type,)* }

        impl<'a> $crate::wire::Wire<'a> for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::wire::Wire::put(&self.$field, out);)*
            }

            fn take(input: &mut &'a [u8]) -> Option<Self> {
                Some(Self { $($field: $crate::wire::Wire::take(input)?,)* })
            }
        }
        $crate::wire::wire_types!($($rest)*);
    };
    (
        $(#[$meta:meta])*
        pub enum $name:ident $(<$life:lifetime>)? {
            $($(#[$variant_meta:meta])* $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?,)*
        }
        $($rest:tt)*
    ) => {
        $(#[$meta])*
        #[allow(missing_docs, reason = "each variant describes its fields")]
        pub enum $name $(<$life>)? { $($(#[$variant_meta])* $variant $({ $($field: $type),* })?,)* }

        const _: () = {
            enum Tag { $($variant),* }

            impl<'a> $crate::wire::Wire<'a> for $name $(<$life>)? {
                fn put(&self, out: &mut Vec<u8>) {
                    match self {$(
                        Self::$variant $({ $($field),* })? => {
                            out.push(Tag::$variant as u8);
                            $($($crate::wire::Wire::put($field, out);)*)?
                        }
                    )*}
                }

                fn take(input: &mut &'a [u8]) -> Option<Self> {
                    let tag = *input.split_off_first()?;
                    $(if tag == Tag::$variant as u8 {
                        return Some(Self::$variant $({ $($field: $crate::wire::Wire::take(input)?),* })?);
                    })*
                    None
                }
            }
        };
        $crate::wire::wire_types!($($rest)*);
    };
}
pub(crate) use wire_types;
