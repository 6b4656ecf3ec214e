"""How a tensor is shown: as `text`, or as an HTML `page` with `statistics` and a `heat_map`.

All of them go through `reading`, which moves only a bounded part of the tensor off its device.
"""
