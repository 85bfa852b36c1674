//! The expressions of VSIM's FILTER, such as `.year >= 1980 and "drama" in .genres`.
//!
//! An expression becomes a list of steps in postfix order, which runs on an element's attributes. No
//! step fails: values convert as they must. But an element that lacks a field of the expression does
//! not match, whichever side of an `or` the field is on.

mod fields;
mod parse;

use std::borrow::Cow;

use ahash::AHashMap;
use pinion_resp::number::parse_f64;
use smallvec::SmallVec;

/// A search tests thousands of elements, and the usual filter allocates for none of them.
type Few<T> = SmallVec<[T; 4]>;

pub struct Filter {
    steps: Vec<Step>,
    /// The number by which steps know each field.
    fields: AHashMap<Vec<u8>, usize>,
}

enum Step {
    Constant(Value),
    Field(usize),
    Not,
    Apply(Operator),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

/// True and false are the numbers 1 and 0.
#[derive(Clone)]
enum Value {
    Null,
    Number(f64),
    Text(Vec<u8>),
    List(Vec<Value>),
}

impl Filter {
    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    pub fn matches(&self, attributes: &[u8]) -> bool {
        let Some(fields) = fields::extract(attributes, &self.fields) else { return false };
        let mut stack: Few<Cow<Value>> = Few::new();
        for step in &self.steps {
            let mut operand = || stack.pop().expect("the parser put operands first");
            let result = match step {
                Step::Constant(value) => Cow::Borrowed(value),
                Step::Field(number) => Cow::Borrowed(&fields[*number]),
                Step::Not => Cow::Owned(Value::Number((!operand().is_true()).into())),
                Step::Apply(operator) => {
                    let right = operand();
                    let left = operand();
                    Cow::Owned(Value::Number(operator.apply(&left, &right)))
                }
            };
            stack.push(result);
        }
        stack[0].is_true()
    }
}

impl Operator {
    fn apply(self, left: &Value, right: &Value) -> f64 {
        match self {
            Self::Or => (left.is_true() || right.is_true()).into(),
            Self::And => (left.is_true() && right.is_true()).into(),
            Self::Equal => left.equals(right).into(),
            Self::Unequal => (!left.equals(right)).into(),
            Self::Less => (left.number() < right.number()).into(),
            Self::AtMost => (left.number() <= right.number()).into(),
            Self::Greater => (left.number() > right.number()).into(),
            Self::AtLeast => (left.number() >= right.number()).into(),
            Self::In => right.contains(left).into(),
            Self::Add => left.number() + right.number(),
            Self::Subtract => left.number() - right.number(),
            Self::Multiply => left.number() * right.number(),
            Self::Divide => left.number() / right.number(),
            Self::Remainder => left.number() % right.number(),
            Self::Power => libm::pow(left.number(), right.number()),
        }
    }
}

impl Value {
    fn is_true(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Number(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(_) => true,
        }
    }

    fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Text(text) => parse_f64(text.trim_ascii_start()).unwrap_or(0.0),
            Self::Null | Self::List(_) => 0.0,
        }
    }

    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(text), Self::Text(other)) => text == other,
            (Self::Null, value) | (value, Self::Null) => matches!(value, Self::Null),
            _ => self.number() == other.number(),
        }
    }

    fn contains(&self, part: &Self) -> bool {
        match (self, part) {
            (Self::List(items), _) => items.iter().any(|item| item.equals(part)),
            (Self::Text(text), Self::Text(part)) => memchr::memmem::find(text, part).is_some(),
            _ => false,
        }
    }
}
