"""Lloyd's algorithm, and the strategies that speed it up without changing a label.

Read the modules in this order:

- `lloyd` has the iteration itself, and `state` what it carries from step to step.
- `passes` has what each step asks of one partition of the rows.
- `strategy` has the plain assignment step, and `sums` the statistics that it yields.
- `bounds`, `kd_trees`, `int16_rows`, `sparse` and `small_data` each have a faster strategy.
- `choice` says which strategies suit which shape of data.
"""
