//! Orders a function's basic blocks so that divergent lanes join again.
//!
//! A warp always runs the lanes that are at the lowest address. That brings lanes together as
//! early as can be if every block comes after the blocks that lead to it, a loop's exits come after
//! its whole body, and each loop jumps back from one place. Compilers promise none of this.

use std::ops::Range;

use crate::code::{Control, Function, Kind, Op};

/// Deeper loops are not kept together, which bounds the work for any input.
const MAX_NESTING: usize = 16;

struct Block {
    ops: Range<usize>,
    /// The blocks that its last op may jump to.
    targets: Vec<usize>,
    /// The block that follows otherwise.
    next: Option<usize>,
    /// The op whose position stands for a jump that is added at its end.
    last: usize,
}

impl Block {
    fn successors(&self) -> impl Iterator<Item = usize> {
        self.targets.iter().copied().chain(self.next)
    }
}

pub fn arrange(function: &mut Function) {
    let mut blocks = split(function);
    join_back_edges(&mut blocks);
    let order = loop_order(&blocks);
    let (mut code, mut positions) = (Vec::new(), Vec::new());
    let mut starts = vec![0; blocks.len()];
    for (place, &index) in order.iter().enumerate() {
        let (block, following) = (&blocks[index], order.get(place + 1).copied());
        starts[index] = code.len() as u32;
        code.extend_from_slice(&function.code[block.ops.clone()]);
        positions.extend_from_slice(&function.positions[block.ops.clone()]);
        let mut next = block.next;
        // For now, targets are the indices of blocks.
        match (code.last_mut(), &block.targets[..]) {
            (Some(Op { kind: Kind::Jump(target), inversion, .. }), &[taken]) => {
                *target = taken as u32;
                if let Some(otherwise) = next.filter(|_| following == Some(taken)) {
                    (*target, *inversion, next) = (otherwise as u32, !*inversion, following);
                }
            }
            (Some(Op { kind: Kind::Control(Control::JumpTable(table)), .. }), [_, ..]) => {
                function.jump_tables[*table as usize] =
                    block.targets.iter().map(|it| *it as u32).collect();
            }
            _ => {}
        }
        if let Some(next) = next.filter(|it| following != Some(*it)) {
            code.push(Op::unguarded(Kind::Jump(next as u32)));
            positions.push(function.positions[block.last]);
        }
    }
    for op in &mut code {
        let targets = match &mut op.kind {
            Kind::Jump(target) => std::slice::from_mut(target),
            Kind::Control(Control::JumpTable(table)) => &mut function.jump_tables[*table as usize],
            _ => continue,
        };
        targets.iter_mut().for_each(|it| *it = starts[*it as usize]);
    }
    (function.code, function.positions) = (code, positions);
}

fn split(function: &Function) -> Vec<Block> {
    let targets_of = |op: &Op| match op.kind {
        Kind::Jump(target) => Some(vec![target]),
        Kind::Control(Control::JumpTable(it)) => Some(function.jump_tables[it as usize].clone()),
        Kind::Control(Control::Return | Control::Exit | Control::Trap) => Some(Vec::new()),
        _ => None,
    };
    let mut starts = vec![0];
    for (after, op) in (1..).zip(&function.code) {
        if let Some(targets) = targets_of(op) {
            starts.push(after);
            starts.extend(targets);
        }
    }
    starts.sort_unstable();
    starts.dedup();
    let blocks = starts.windows(2).enumerate().map(|(index, bounds)| {
        let (ops, last) = (bounds[0] as usize..bounds[1] as usize, bounds[1] as usize - 1);
        let op = &function.code[last];
        let targets = targets_of(op);
        let next = (targets.is_none() || op.is_guarded()).then_some(index + 1);
        let block_at = |target: &u32| starts.partition_point(|start| start < target);
        let targets: Vec<_> = targets.iter().flatten().map(block_at).collect();
        match (op.kind, next) {
            (Kind::Jump(_), None) => {
                Block { ops: ops.start..last, targets: Vec::new(), next: Some(targets[0]), last }
            }
            _ => Block { ops, targets, next, last },
        }
    });
    blocks.collect()
}

/// The blocks that can be reached, in reverse postorder, and for each block its place in that
/// order and its predecessors.
struct Graph {
    order: Vec<usize>,
    rank: Vec<usize>,
    predecessors: Vec<Vec<usize>>,
}

impl Graph {
    fn of(blocks: &[Block]) -> Self {
        let mut predecessors = vec![Vec::new(); blocks.len()];
        let (mut order, mut path) = (Vec::new(), vec![(0, blocks[0].successors())]);
        while let Some((block, successors)) = path.last_mut() {
            let Some(successor) = successors.next() else {
                order.push(*block);
                path.pop();
                continue;
            };
            predecessors[successor].push(*block);
            if successor != 0 && predecessors[successor].len() == 1 {
                path.push((successor, blocks[successor].successors()));
            }
        }
        order.reverse();
        let mut rank = vec![0; blocks.len()];
        order.iter().enumerate().for_each(|(place, block)| rank[*block] = place);
        Self { order, rank, predecessors }
    }

    /// The blocks that jump back to a block.
    fn latches(&self, header: usize) -> Vec<usize> {
        let all = self.predecessors[header].iter().copied();
        all.filter(|it| self.rank[*it] >= self.rank[header]).collect()
    }
}

fn join_back_edges(blocks: &mut Vec<Block>) {
    let graph = Graph::of(blocks);
    for &header in &graph.order {
        let latches = graph.latches(header);
        let [first, _, ..] = latches[..] else { continue };
        let joint = blocks.len();
        blocks.push(Block { ops: 0..0, targets: Vec::new(), next: Some(header), ..blocks[first] });
        for latch in latches {
            let Block { targets, next, .. } = &mut blocks[latch];
            targets.iter_mut().chain(next).filter(|it| **it == header).for_each(|it| *it = joint);
        }
    }
}

fn loop_order(blocks: &[Block]) -> Vec<usize> {
    let graph = Graph::of(blocks);
    // For each block, the ranks of the headers of the loops around it, outermost first.
    let mut keys = vec![Vec::new(); blocks.len()];
    for (rank, &header) in graph.order.iter().enumerate() {
        let mut work = graph.latches(header);
        let is_loop = !work.is_empty() && keys[header].len() < MAX_NESTING;
        keys[header].push(rank);
        while is_loop && let Some(block) = work.pop() {
            if graph.rank[block] > rank && keys[block].last() != Some(&rank) {
                keys[block].push(rank);
                work.extend(&graph.predecessors[block]);
            }
        }
    }
    let mut order = graph.order;
    order.sort_by(|a, b| keys[*a].cmp(&keys[*b]));
    order
}
