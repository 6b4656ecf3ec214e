"""Annotations as objects at run time, and `@gt.checked`, which tests calls against them.

`spellings` has the names such as `Float`, `hints` the classes that subscripting them gives, and
`sizes` has `Size` and `Config`. The matching itself is in `_spec`, which the checker shares.
"""
