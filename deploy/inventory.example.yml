---
# Copy this to a directory of your own, outside the clone. The playbook keeps the site's secrets beside it.
# docs/deploying.md lists the variables.
all:
  vars:
    ansible_user: pi
    ansible_python_interpreter: /usr/bin/python3
    facewire_address: sink.example.org
    facewire_models: opencv

sinks:
  hosts:
    sink.example.org:
      ansible_user: admin

sensors:
  hosts:
    gate:
      ansible_host: 192.0.2.11
    yard:
      ansible_host: 192.0.2.12
      facewire_sensor_name: Yard (north)
      # !unsafe keeps Ansible from reading braces in a password as a template.
      facewire_sensor_source: !unsafe rtsp://viewer:p%40ss@192.0.2.50/stream1
      facewire_sensor_settings:
        camera: {rotation: 180}
    lobby:
      ansible_host: 192.0.2.13
      facewire_sensor_cameras:
        - {name: Entrance, source: picamera}
        - {name: Desk, source: 0, tracking: {min_face_px: 64}}

# For several sinks, list them all under sinks, put a host in each of these, and make facewire_address the balancer's.
database:
  hosts: {}
balancer:
  hosts: {}
