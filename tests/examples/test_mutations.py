"""The mutation benchmark's operators. `typing_tests/` runs a few of its mutants."""

import mutations
from mutators import OPERATORS, mutants


def test_every_operator_applies_and_there_are_mutants_enough():
    found = list(mutants(mutations.source_of("graphnet")))
    assert len({mutant.source for mutant in found}) >= 200
    assert len({mutant.operator for mutant in found}) == len(OPERATORS)


def test_each_place_is_mutated_alone():
    program = "import gradten as gt\ny = {}\nz = sum(a, 0)"
    found = [mutant.source for mutant in mutants(program.format("gt.sum(a @ b.mT, 0)"))]
    assert sorted(found) == [
        program.format(value)
        for value in [
            "a @ b.mT",
            "gt.sum(0, a @ b.mT)",
            "gt.sum(a * b.mT, 0)",
            "gt.sum(a @ b, 0)",
            "gt.sum(a @ b.mT, 1)",
            "gt.sum(b.mT @ a, 0)",
        ]
    ]
