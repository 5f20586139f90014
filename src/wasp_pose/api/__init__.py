"""The public functions, one for each command. `wasp_pose` hands them on."""
