"""Zoo models: building them, feeding them and measuring what enters their layers."""
