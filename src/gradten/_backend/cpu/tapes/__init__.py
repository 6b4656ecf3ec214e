"""Running many small kernels as one native call, with the same bits as they give one by one.

On small arrays most of the time goes to Python and to the setting up of NumPy's calls. A *tape*
lists only the machine code that those calls reach, on arrays that the tape owns.

- `following` runs a NumPy kernel on stand-ins for its arrays, and notes each thing that it does.
- `loops` turns a call of a ufunc into calls of that ufunc's inner loop.
- `tape` holds the list, and `kernels/playing.py` runs it.
- `trials` picks the way to put a kernel on a tape, and tests that the bits stay the same.

A tape stops early where its kernel might have taken another branch: at other strides, a bad index
or an overflow. It has then changed nothing, and the caller runs the kernels as usual.
"""
