---
# The interface that both ports listen on.
facewire_sink_bind: 0.0.0.0
# facewire_sink_database is the URL of a PostgreSQL of your own. It is not needed with the group `database`.
# Also accept UDP datagrams, on the number of facewire_node_port.
facewire_sink_udp: >-
  {{ groups.sensors | default([]) | map('extract', hostvars) | selectattr('facewire_sensor_link', 'defined')
  | selectattr('facewire_sensor_link', 'eq', 'udp') | list != [] }}
# The URL of a LoRaWAN network server's MQTT broker, as for `facewire sink --lorawan`.
facewire_sink_lorawan: ""
