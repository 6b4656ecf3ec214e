"""Rules for the operations that move, cut, join and pick elements without computing on them."""
