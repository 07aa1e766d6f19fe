---
facewire_database_host: "{{ groups.database | default([]) | map('extract', hostvars) | map('facewire_private_address') | first | default('') }}"
# The password authenticates the server too: channel binding detects a man in the middle.
facewire_own_database: >-
  postgresql://facewire:{{ facewire_database_password | urlencode | replace('/', '%2F') }}@{{
  facewire_database_host | facewire_endpoint(5432) }}/facewire?sslmode=require&channel_binding=require
facewire_database: "{{ facewire_sink_database | default(facewire_own_database if facewire_database_host else '') }}"
facewire_backup: /var/lib/facewire-sink/before-upgrade.backup
