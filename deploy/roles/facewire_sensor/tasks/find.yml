---
# Sets facewire_known to the sink's record of this node, or to {}.
- name: Look the node up
  ansible.builtin.import_role:
    name: facewire_base
    tasks_from: api.yml
  vars:
    facewire_request:
      path: "/nodes?{{ {'name': facewire_sensor_name} | urlencode }}"

- name: Note the sink's record
  ansible.builtin.set_fact:
    facewire_known: "{{ (facewire_reply.json['items'] + [{}]) | first }}"
