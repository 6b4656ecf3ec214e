"""Rewriting a program, so that it tells each value that it assigns or returns.

A place is an assignment's target, which is a variable or an attribute, or a `return` statement.
The targets of `for`, `with` and `:=` count too.
"""

import ast

from gradten._checker.report import Place

NOTE = "__note__"
"""The global under which the rewritten program finds its `Recorder`."""


class Recorder:
    """Passes each place and its value to `listen`."""

    def __init__(self, listen):
        self.listen = listen
        self.places = []
        self.statements = {}
        """For each place, its node and the statement or expression that gives its value."""

    def rewrite(self, text, path):
        return ast.fix_missing_locations(_Rewriter(self, path).visit(ast.parse(text, path)))

    def value(self, index, value):
        self.listen(self.places[index], value)
        return value

    def owner(self, index, owner):
        """A stand-in for the owner of an attribute. Reading the attribute again might run code."""
        recorder = self

        class StandIn:
            def __getattribute__(self, name):
                return getattr(owner, name)

            def __setattr__(self, name, value):
                recorder.listen(recorder.places[index], value)
                setattr(owner, name, value)

        return StandIn()


class _Rewriter(ast.NodeTransformer):
    def __init__(self, recorder, path):
        self.recorder, self.path = recorder, path

    def _call(self, method, node, source, argument):
        place = Place(self.path, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
        self.recorder.places.append(place)
        self.recorder.statements[place] = node, source
        callee = ast.Attribute(ast.Name(NOTE, ast.Load()), method, ast.Load())
        index = ast.Constant(len(self.recorder.places) - 1)
        return ast.copy_location(ast.Call(callee, [index, argument], []), node)

    def _notes(self, targets, source):
        """Rewrite the attributes among the targets, and give a call for each variable."""
        variables = {}
        for node in (node for target in targets for node in ast.walk(target)):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                variables.setdefault(node.id, []).append(node)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                node.value = self._call("owner", node, source, node.value)
        # Of a variable that one statement binds twice, as `_` often is, only one value is left.
        return [
            self._call("value", nodes[0], source, ast.Name(name, ast.Load()))
            for name, nodes in variables.items()
            if len(nodes) == 1
        ]

    def _statements(self, targets, source):
        return [ast.copy_location(ast.Expr(call), call) for call in self._notes(targets, source)]

    def visit_Assign(self, node):
        return [self.generic_visit(node), *self._statements(node.targets, node.value)]

    def visit_AugAssign(self, node):
        return [self.generic_visit(node), *self._statements([node.target], node)]

    def visit_AnnAssign(self, node):
        if node.value is None:
            return node
        return [self.generic_visit(node), *self._statements([node.target], node.value)]

    def visit_For(self, node):
        self.generic_visit(node).body[:0] = self._statements([node.target], node.iter)
        return node

    def visit_With(self, node):
        for item in self.generic_visit(node).items:
            if item.optional_vars:
                node.body[:0] = self._statements([item.optional_vars], item.context_expr)
        return node

    def visit_comprehension(self, node):
        # A list that is not empty is true.
        if notes := self._notes([self.generic_visit(node).target], node.iter):
            node.ifs.insert(0, ast.List(notes, ast.Load()))
        return node

    def visit_NamedExpr(self, node):
        node.value = self._call("value", node.target, node.value, self.visit(node.value))
        return node

    def visit_Return(self, node):
        if node.value:
            node.value = self._call("value", node, node.value, self.visit(node.value))
        return node
