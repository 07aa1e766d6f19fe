---
- name: Install the release
  ansible.builtin.import_role:
    name: facewire_base
    tasks_from: release.yml
  vars:
    facewire_part: sensor
    facewire_extras: [sensor]
    facewire_sources: "{{ facewire_sensor_cameras | map(attribute='source') | list or [facewire_sensor_source] }}"
    facewire_has_picamera: "{{ facewire_sources | map('string') | select('match', 'picamera(:|$)') | list | length > 0 }}"
    facewire_packages: "{{ ['python3-venv', 'python3-numpy'] + (['python3-picamera2'] if facewire_has_picamera | bool else []) }}"

- name: Create the config directory
  ansible.builtin.file:
    path: /etc/facewire/sensor
    state: directory
    mode: "0755"

- name: Make the node's key, unless it has one, and read its public half
  ansible.builtin.command:
    argv: ["{{ facewire_release.path }}/bin/facewire", keygen, --keep, --out, /etc/facewire/sensor/node.key]
  register: facewire_public_key
  changed_when: false

- name: Let the service alone read the key
  ansible.builtin.file:
    path: /etc/facewire/sensor/node.key
    owner: root
    group: facewire-sensor
    mode: "0640"

- name: Register with the sink
  ansible.builtin.import_tasks: register.yml

- name: Ask for the sink's public key
  ansible.builtin.import_role:
    name: facewire_base
    tasks_from: api.yml
  vars:
    facewire_request: {path: /site/key}

- name: Put the release in use, or roll back
  facewire_switch:
    part: sensor
    release: "{{ facewire_release.path }}"
    # A node that was refused reconnects only slowly.
    restart: "{{ facewire_model_files is changed or facewire_known.state | default('') == 'revoked' }}"
    timeout_s: "{{ facewire_health_timeout_s }}"
    settle_s: "{{ facewire_health_settle_s }}"
    unit: "{{ facewire_unit | replace('DevicePolicy=closed', facewire_modem_access) if facewire_sensor_link == 'lorawan' else facewire_unit }}"
    config:
      environment: "{{ {'FACEWIRE_SOURCE': facewire_sensor_source} | facewire_environment }}"
      node.toml: "{{ facewire_config | combine(facewire_consent, facewire_camera_config, facewire_sensor_settings) | facewire_toml }}"
  vars:
    # The key is omitted unless set, since release 0.1 refuses it.
    facewire_consent: "{{ {'thumbnails': true} if facewire_sensor_thumbnails | bool else {} }}"
    facewire_camera_config: "{{ {'cameras': facewire_sensor_cameras} if facewire_sensor_cameras else {} }}"
    facewire_routes:
      zeromq: "{{ facewire_address | facewire_endpoint(facewire_node_port) }}"
      udp: udp://{{ facewire_sensor_udp_addresses | map('facewire_endpoint', facewire_node_port) | join(',') }}
      lorawan: lorawan://{{ facewire_sensor_modem }}
    facewire_modem_access: |-
      DevicePolicy=closed
      SupplementaryGroups=dialout
      DeviceAllow=char-ttyUSB rw
      DeviceAllow={{ facewire_sensor_modem }} rw
    facewire_unit: "{{ lookup('ansible.builtin.file', playbook_dir ~ '/systemd/facewire-sensor.service', rstrip=false) }}"
    facewire_config:
      name: "{{ facewire_sensor_name | string }}"
      sink: "{{ facewire_routes[facewire_sensor_link] }}"
      sink_public_key: "{{ facewire_reply.json.public_key }}"
      secret_key_file: node.key
      models: "{{ facewire_release.models }}"
