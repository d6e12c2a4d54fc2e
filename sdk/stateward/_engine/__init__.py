"""The rules, once: `decide` makes events, `apply` folds and checks them, `due` says what runs next."""
