---
- name: Find the node
  ansible.builtin.import_tasks: find.yml

- name: Add the node
  when: facewire_known.public_key | default('') != facewire_public_key.stdout or facewire_known.state == 'revoked'
  block:
    # Otherwise a routine upgrade would let a stolen node back in, or give one node's name to another.
    - name: Refuse a name that is taken or revoked
      ansible.builtin.fail:
        msg: >-
          The sink knows {{ facewire_sensor_name }}
          {{ 'as revoked' if facewire_known.state == 'revoked' else 'by another key' }}.
          To admit this machine under that name, run again with
          --limit {{ inventory_hostname }} -e facewire_sensor_rejoin=true
      when: facewire_known != {} and not facewire_sensor_rejoin | bool

    - name: Revoke its old key
      ansible.builtin.import_tasks: revoke.yml

    - name: Send its public key
      ansible.builtin.include_role:
        name: facewire_base
        tasks_from: api.yml
      vars:
        facewire_request:
          method: POST
          path: /nodes
          body:
            name: "{{ facewire_sensor_name | string }}"
            public_key: "{{ facewire_public_key.stdout }}"

- name: Find the node again
  ansible.builtin.import_tasks: find.yml

- name: Check whether the installed config asks for local mode
  ansible.builtin.command:
    argv: [grep, -qsxF, '"mode" = "local"', /etc/facewire/sensor/node.toml]
  register: facewire_installed_local
  changed_when: false
  failed_when: false

# A mode that an operator has set on the sink is left alone.
- name: Grant local mode, or withdraw it when the inventory stops asking for it
  when: >-
    (facewire_is_local | bool and facewire_known.settings.mode == none)
    or (not facewire_is_local | bool and facewire_known.settings.mode == 'local' and facewire_installed_local.rc == 0)
  ansible.builtin.include_role:
    name: facewire_base
    tasks_from: api.yml
  vars:
    facewire_is_local: "{{ facewire_sensor_settings.mode | default('') == 'local' }}"
    facewire_request:
      method: PATCH
      path: /nodes/{{ facewire_known.id }}
      body: "{{ {'mode': 'local' if facewire_is_local | bool else none} }}"

- name: Set the node's direction
  when:
    - facewire_sensor_direction is not mapping
    - facewire_sensor_direction not in ['', facewire_known.settings.direction | default(none)]
  ansible.builtin.include_role:
    name: facewire_base
    tasks_from: api.yml
  vars:
    facewire_request:
      method: PATCH
      path: /nodes/{{ facewire_known.id }}
      body:
        direction: "{{ facewire_sensor_direction }}"

- name: Set each camera's direction
  loop: "{{ facewire_sensor_direction | dict2items if facewire_sensor_direction is mapping else [] }}"
  loop_control:
    loop_var: facewire_camera
  when: facewire_known.settings.cameras[facewire_camera.key | string].direction | default('') != facewire_camera.value
  ansible.builtin.include_role:
    name: facewire_base
    tasks_from: api.yml
  vars:
    facewire_request:
      method: PATCH
      path: /nodes/{{ facewire_known.id }}
      body: "{{ {'cameras': {facewire_camera.key | string: {'direction': facewire_camera.value}}} }}"
