---
dependencies:
  - role: facewire_base
