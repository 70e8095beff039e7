"""Fast forms of single operations. Each has a plain form in torch, which it uses where it gains nothing."""
