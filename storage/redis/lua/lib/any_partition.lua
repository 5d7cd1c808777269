-- Takes the place of fence.lua for a write that suits a partition of any format, or one that is missing.

format = FORMAT
