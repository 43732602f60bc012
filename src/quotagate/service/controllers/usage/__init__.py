"""Records what each quota holds."""
