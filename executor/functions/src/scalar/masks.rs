pub(crate) const FUNCTIONS: &[crate::registry::Function] = &[];
