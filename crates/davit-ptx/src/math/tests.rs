//! Every vector routine must give what the definition for one lane gives.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::float::{FloatOp, Modes};
use super::integer::IntegerOp;
use super::rounding::Rounding;
use super::{Comparison, Operation, vector};
use crate::registers::{Chunk, Class, LANES, Mask, Operand, Registers, each};
use crate::types::{Format, Type};

fn operations() -> Vec<Operation> {
    use IntegerOp::*;
    let integer_ops = [
        Move,
        Select,
        Add,
        Subtract,
        Negate,
        MultiplyLow,
        MultiplyHigh,
        MultiplyWide,
        MultiplyAddLow,
        Divide,
        Remainder,
        Absolute,
        Minimum,
        Maximum,
        And,
        Or,
        Xor,
        Not,
        ShiftLeft,
        ShiftRight,
    ];
    let float_ops = {
        use FloatOp::*;
        [
            Add,
            Subtract,
            Multiply,
            MultiplyAdd,
            Divide,
            Reciprocal,
            SquareRoot,
            ReciprocalRoot,
            Negate,
            Absolute,
            CopySign,
            Minimum,
            Maximum,
            Exp2,
        ]
    };
    let integers = [8, 16, 32, 64].map(|it| [Type::Unsigned(it), Type::Signed(it)]).concat();
    let floats = [Format::F32, Format::F64].map(Type::Float);
    let types = [&integers[..], &floats].concat();
    let mut all = vec![Operation::Integer(Concatenate, Type::Unsigned(32))];
    all.extend(integers.iter().flat_map(|ty| integer_ops.map(|op| Operation::Integer(op, *ty))));
    for &ty in &types {
        all.extend((0..16).map(|it| Operation::Compare(Comparison(it), ty, Modes::default())));
    }
    for rounding in [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up] {
        for flags in 0..8 {
            let [flushes, saturates, to_integral] = [1, 2, 4].map(|it| flags & it != 0);
            let modes = Modes { rounding, flushes, saturates, to_integral, ..Modes::default() };
            all.extend(
                floats.iter().flat_map(|ty| float_ops.map(|op| Operation::Float(op, *ty, modes))),
            );
            for &to in &types {
                all.extend(types.iter().map(|&from| Operation::Convert { to, from, modes }));
            }
        }
    }
    all
}

/// The type of a result, as far as its bits count.
fn result_type(operation: Operation) -> Type {
    match operation {
        Operation::Integer(IntegerOp::MultiplyWide | IntegerOp::Concatenate, _) => {
            Type::Unsigned(64)
        }
        Operation::Integer(_, ty)
        | Operation::Float(_, ty, _)
        | Operation::Convert { to: ty, .. } => ty,
        Operation::Compare(..) => Type::Predicate,
    }
}

#[test]
fn vector_routines_match_the_definitions() {
    let special = vec![
        0.0,
        -0.0,
        1.0,
        -1.0,
        0.5,
        2.5,
        1e-40,
        -1e-310,
        3e38,
        2e9,
        3e9,
        f64::INFINITY,
        f64::NAN,
    ];
    let special = prop::sample::select(special);
    let values = prop_oneof![
        any::<u64>(),
        (-2..66i64).prop_map(|it| it as u64),
        special.clone().prop_map(f64::to_bits),
        special.prop_map(|it| (it as f32).to_bits().into()),
    ];
    let runner = &mut TestRunner::deterministic();
    let rows: Vec<[u64; LANES]> =
        (0..60).map(|_| each(|_| values.new_tree(runner).unwrap().current())).collect();
    let mut storage = [Chunk::ZERO; 8];
    // SAFETY: the operands below lie in the storage, which nothing else uses.
    let registers = unsafe { Registers::new(storage.as_mut_ptr(), &[]) };
    let mut tested = 0;
    for (operation, avx2) in
        operations().into_iter().flat_map(|it| [(it, false), (it, crate::cpu::has_avx2())])
    {
        let Some(routine) = vector::routine(operation, avx2) else { continue };
        let [result, a, b, c] = [0, 1, 2, 3].map(|it| {
            Operand::new(it * 256, routine.classes[it as usize].unwrap_or(Class::Wide), false)
        });
        let (x, y) = if routine.swaps { (b, a) } else { (a, b) };
        for inputs in rows.windows(3) {
            [a, b, c]
                .iter()
                .zip(inputs)
                .for_each(|(to, row)| registers.set_all(*to, row, Mask::MAX));
            let [result_row, x, y, z] = [result, x, y, c].map(|it| registers.row(it));
            // SAFETY: the rows have the routine's classes.
            unsafe { (routine.function)(result_row, x, y, z) };
            for lane in 0..LANES {
                let inputs = [a, b, c, c].map(|it| registers.get(it, lane));
                let ty = result_type(operation);
                let [got, wanted] = [registers.get(result, lane), operation.evaluate(inputs)]
                    .map(|it| ty.extend(it));
                let are_nan = ty == Type::Float(Format::F64)
                    && [got, wanted].iter().all(|it| f64::from_bits(*it).is_nan());
                assert!(
                    got == wanted || are_nan,
                    "{operation:?} of {inputs:x?}: {got:#x}, not {wanted:#x}"
                );
            }
        }
        tested += 1;
    }
    assert!(tested > 400, "only {tested} routines were found");
}
