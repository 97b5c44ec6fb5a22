"""The four types that every command speaks in: a `Goal`, the `World` it is pursued in, and a `Plan` of `Move`s."""
