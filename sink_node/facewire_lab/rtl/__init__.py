"""Larkin's two accelerators in Amaranth. They need the `rtl` extra, and nothing else imports them."""
