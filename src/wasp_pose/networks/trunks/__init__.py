"""The trunks, one in each file. `base.Trunk` says what each must provide."""
