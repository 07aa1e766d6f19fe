---
facewire_sensor_name: "{{ inventory_hostname }}"
# picamera, a USB index, an RTSP URL, or a video or directory on the node, which is played once.
facewire_sensor_source: picamera
# Keep a picture of each face on the node, and send it when the sink asks.
facewire_sensor_thumbnails: false
# For several cameras, in place of facewire_sensor_source: the [[cameras]] tables, each with a name and a source.
facewire_sensor_cameras: []
# More keys for the node's config file, such as {mode: local, camera: {rotation: 180}}.
# With mode: local, the playbook also grants that mode on the sink.
facewire_sensor_settings: {}
# For presence: in, out or none, or a map from camera names to those. If empty, the sink's setting is left alone.
facewire_sensor_direction: ""
# Give this with -e, for one run, to admit a node that was revoked or that has a new key.
facewire_sensor_rejoin: false
