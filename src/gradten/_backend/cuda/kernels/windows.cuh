// Sliding windows over contiguous images, [batch, channel, height, width]. T is float or double.

namespace gt {

// `Track` of _backend/windows.py.
struct Track {
  i64 size, taps, stride, padding, dilation, windows;

  // Where a window's tap lies, or -1 if that is outside.
  DEVICE i64 place(i64 window, i64 tap) const {
    const i64 at = window * stride + tap * dilation - padding;
    return u64(at) < u64(size) ? at : -1;
  }

  // The window that has this tap at `at`, or -1 if there is none.
  DEVICE i64 owner(i64 at, i64 tap) const {
    const i64 start = at + padding - tap * dilation, window = start / stride;
    return start >= 0 && window * stride == start && window < windows ? window : -1;
  }
};

// Removes the innermost coordinate from a row-major position, and gives it.
DEVICE i64 peel(i64& position, i64 size) {
  const i64 rest = i64(u64(position) / u64(size)), coordinate = position - rest * size;
  position = rest;
  return coordinate;
}

// A thread copies one window. Neighbouring threads write neighbouring entries.
template <class T>
DEVICE void extract(T* patches, const T* images, i64 batch, i64 channels, Track down,
                    Track across) {
  const i64 places = batch * down.windows * across.windows;
  i64 rest = global_x();
  if (rest >= channels * places) return;
  const i64 place = rest % places;
  const i64 x = peel(rest, across.windows), y = peel(rest, down.windows), image = peel(rest, batch);
  const i64 plane = (image * channels + rest) * down.size * across.size;
  T* to = patches + rest * down.taps * across.taps * places + place;
  for (i64 i = 0; i < down.taps; ++i) {
    const i64 row = down.place(y, i);
    for (i64 j = 0; j < across.taps; ++j, to += places) {
      const i64 column = across.place(x, j);
      *to = row < 0 || column < 0 ? T(0) : images[plane + row * across.size + column];
    }
  }
}

// A thread sums the taps that lie on one pixel, so the order of the sum is fixed.
template <class T>
DEVICE void overlap_add(T* images, const T* patches, i64 batch, i64 channels, Track down,
                        Track across) {
  i64 rest = global_x();
  if (rest >= batch * channels * down.size * across.size) return;
  const i64 column = peel(rest, across.size), row = peel(rest, down.size);
  const i64 channel = peel(rest, channels);
  T total = 0;
  for (i64 i = 0; i < down.taps; ++i) {
    const i64 y = down.owner(row, i);
    for (i64 j = 0; y >= 0 && j < across.taps; ++j) {
      const i64 x = across.owner(column, j), tap = (channel * down.taps + i) * across.taps + j;
      if (x >= 0) total += patches[((tap * batch + rest) * down.windows + y) * across.windows + x];
    }
  }
  images[global_x()] = total;
}

// Where this thread's window has its first NaN, or else its first maximum; -1 if it is all outside.
template <class T> DEVICE i64 first_maximum(const T* images, Track down, Track across) {
  i64 plane = global_x(), found = -1;
  const i64 x = peel(plane, across.windows), y = peel(plane, down.windows);
  T best = 0;
  for (i64 i = 0; i < down.taps; ++i) {
    const i64 row = down.place(y, i);
    for (i64 j = 0; row >= 0 && j < across.taps; ++j) {
      const i64 column = across.place(x, j), at = (plane * down.size + row) * across.size + column;
      if (column < 0) continue;
      const T value = images[at];
      if (value != value) return at;
      if (found < 0 || value > best) {
        best = value;
        found = at;
      }
    }
  }
  return found;
}

template <class T>
DEVICE void window_maximum(T* maxima, const T* images, i64 batch, i64 channels, Track down,
                           Track across) {
  if (global_x() >= batch * channels * down.windows * across.windows) return;
  const i64 at = first_maximum(images, down, across);
  maxima[global_x()] = at < 0 ? -infinity<T>() : images[at];
}

// `totals` starts as zeros.
template <class T>
DEVICE void window_maximum_backward(T* totals, const T* gradient, const T* images, i64 batch,
                                    i64 channels, Track down, Track across) {
  if (global_x() >= batch * channels * down.windows * across.windows) return;
  const i64 at = first_maximum(images, down, across);
  if (at >= 0) atomicAdd(totals + at, gradient[global_x()]);
}

}  // namespace gt
