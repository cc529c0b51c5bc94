//! What the source text of a strided item says that its descriptors do not. Programs have it with `-g`.

/// The subscripts at the end of an expression such as `s[k].m[1:2:2][i]`.
#[derive(Debug, PartialEq, Eq)]
pub struct Subscripts {
    /// The step of each subscript from the first section on; `None` if it is not a literal.
    pub steps: Vec<Option<usize>>,
    /// Whether an index other than 0 comes before that section. clang leaves it out of the records,
    /// and out of the base too unless it selects a pointer.
    pub has_leading_index: bool,
}

impl Subscripts {
    /// `None` if the expression does not end in a section.
    pub fn of(expression: &str) -> Option<Self> {
        let (mut steps, mut has_leading_index) = (Vec::new(), false);
        let (mut depth, mut start) = (0_usize, 0);
        // Counts the colons that separate a subscript's parts, not those of `c ? a : b` or `space::name`.
        let (mut colons, mut conditions) = (0, 0);
        let is_scope = |at: usize| {
            let name = expression.get(at..).and_then(|rest| rest.strip_prefix("::"));
            name.is_some_and(|name| name.starts_with(|it: char| it.is_alphabetic() || it == '_'))
        };
        for (at, mark) in expression.char_indices() {
            match (mark, depth) {
                ('[', 0) => (depth, colons, conditions, start) = (1, 0, 0, at + 1),
                (')', 0) => {}
                (_, 0) => (steps, has_leading_index) = (Vec::new(), false),
                ('[' | '(', 1..) => depth += 1,
                (']', 1) => {
                    let last = &expression[start..at];
                    match colons {
                        0 if steps.is_empty() => has_leading_index |= last != "0",
                        0 | 1 => steps.push(Some(1)),
                        _ => steps.push(literal(last)),
                    }
                    depth = 0;
                }
                (']' | ')', 2..) => depth -= 1,
                ('?', 1) => conditions += 1,
                (':', 1) if is_scope(at) || is_scope(at - 1) => {}
                (':', 1) if conditions > 0 => conditions -= 1,
                (':', 1) => (colons, start) = (colons + 1, at + 1),
                _ => {}
            }
        }
        (!steps.is_empty()).then_some(Self { steps, has_leading_index })
    }
}

/// clang prints a literal in decimal, with the suffix of its type.
fn literal(step: &str) -> Option<usize> {
    let digits = step.trim_matches([' ', '(', ')']).trim_end_matches(['u', 'U', 'l', 'L']);
    if step.trim().is_empty() { Some(1) } else { digits.parse().ok().filter(|&step| step > 0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_subscripts_own_colons_count() {
        let steps = |text| Subscripts::of(text).unwrap().steps;
        let plain = "m[(c ? 1 : 0):2][c ? 1 : 0:n::size][1:2:][f(a[1:2:3]):2]";
        assert_eq!(steps(plain), [Some(1); 4]);
        let stepped = "((int (*)[8])p)->m[1:c ? 3 : 2:2][1::2][n::first:2:2UL][:2:(2)]";
        assert_eq!(steps(stepped), [Some(2); 4]);
        assert_eq!(steps("m[1:2:k][1:2:(1) + (1)][1:2:0]"), [None; 3]);
    }

    #[test]
    fn only_the_arrays_own_indices_lead() {
        let leads = |text| Subscripts::of(text).map(|it| (it.has_leading_index, it.steps.len()));
        assert_eq!(leads("m[i][1:2][3]"), Some((true, 2)));
        assert_eq!(leads("m[0][1:2:2]"), Some((false, 1)));
        assert_eq!(leads("s[i].p[1:2:2]"), Some((false, 1)));
        assert_eq!(leads("unknown"), None);
    }
}
