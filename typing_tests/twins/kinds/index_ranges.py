"""The range of an index is followed through arithmetic, and a `Size` is right for any value."""

import gradten as gt
from gradten import Size

table = gt.randn(40, 3)
starts = gt.randint(0, 40 - 8 + 1, (500, 1))  # bug: starts = gt.randint(0, 40, (500, 1))
table[starts + gt.arange(8)]
table[(gt.arange(60) - starts) % 40]  # bug: table[(gt.arange(60) - starts) % 41]
table[gt.randint(1, 9, (500,)) - 1]  # bug: table[gt.randint(0, 9, (500,)) - 1]

nodes, strangers = gt.randint(0, 40, (900,)), gt.randint(0, 10, (900,))
neighbours = 4 * gt.randint(0, 10, (900,)) + nodes % 4  # bug: neighbours = 5 * gt.randint(0, 10, (900,)) + nodes % 4
table[gt.where(gt.rand(900) < 0.7, neighbours, strangers)]

# Terms that depend on each other, and a choice that looks at the values, stay within the table.
large = gt.randint(0, 80, (900,))
table[nodes + (39 - nodes)], table[gt.where(large < 40, large, nodes)], table[:3][2 * nodes % 4]

words: Size = len(set(__file__ + "".join(map(chr, range(200)))))
gt.zeros(words, 3) + gt.zeros(words, 1)  # bug: gt.zeros(words, 3) + gt.zeros(32, 1)
