//! From a context back to a builder.

use super::{Context, ContextBuilder, Kind};

impl Context {
    /// Starts a builder from the part of this context that has `kind`: its key, its attributes and
    /// which of them are private.
    ///
    /// A builder makes a context of one kind, so join the parts of a multi-context again with
    /// [`multi`](Self::multi). If there is no such part, the builder has no key and fails to build.
    ///
    /// ```
    /// use flagkeel::Context;
    ///
    /// let user = Context::builder("u-17").set("plan", "pro").build()?;
    /// let buyer = user.to_builder("user").set("cart-items", 3).build()?;
    /// assert_eq!(buyer.attribute("user", "plan"), user.attribute("user", "plan"));
    /// # Ok::<(), flagkeel::ContextError>(())
    /// ```
    pub fn to_builder(&self, kind: &str) -> ContextBuilder {
        let mut builder = Self::builder("").kind(kind);
        if let Some(member) = self.member(&Kind::new(kind)) {
            let copy = &mut *builder.member;
            (copy.key, copy.anonymous) = (member.key.clone(), member.anonymous);
            copy.private.clone_from(&member.private);
            copy.attributes.clone_from(&member.attributes);
        }
        builder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn org() -> ContextBuilder {
        let org = Context::builder("acme").kind("org").anonymous(true);
        org.name("Acme").set("seats", 3).private("vat", "NO-1")
    }

    #[test]
    fn a_builder_starts_from_all_of_one_part_and_can_change_any_of_it() {
        let both = Context::multi([Context::user("u").unwrap(), org().build().unwrap()]).unwrap();
        assert_eq!(both.to_builder("org").build(), org().build());
        let edit = |org: ContextBuilder| org.set("key", "b").set("seats", 4).set("name", ());
        assert_eq!(edit(both.to_builder("org")).build(), edit(org()).build());
        assert!(both.to_builder("device").build().is_err());
    }
}
