"""Annotations as objects at run time, and `@gt.checked`, which tests calls against them."""
