use std::fmt;

/// What a field may be declared to hold. Every type also admits null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    #[default]
    Any,
    Bool,
    Int,
    Float,
    String,
    Bytes,
    Time,
    List,
    Map,
    Decimal,
}

impl Type {
    pub const ALL: [Self; 10] = [
        Self::Any,
        Self::Bool,
        Self::Int,
        Self::Float,
        Self::Decimal,
        Self::String,
        Self::Bytes,
        Self::Time,
        Self::List,
        Self::Map,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::Decimal => "decimal",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Time => "time",
            Self::List => "list",
            Self::Map => "map",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|candidate| candidate.name() == name)
    }

    /// An int passes for a float or a decimal, because some languages cannot tell `1.0` from `1`.
    #[inline]
    pub fn admits(self, found: Self) -> bool {
        self == Self::Any
            || self == found
            || matches!((self, found), (Self::Float | Self::Decimal, Self::Int))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub holds: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, holds: Type) -> Self {
        Self { name: name.into(), holds }
    }

    pub fn any(name: impl Into<String>) -> Self {
        Self::new(name, Type::Any)
    }
}
