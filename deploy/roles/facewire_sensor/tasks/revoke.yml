---
- name: Revoke the node
  ansible.builtin.include_role:
    name: facewire_base
    tasks_from: api.yml
  vars:
    facewire_request:
      method: POST
      path: /nodes/{{ facewire_known.id }}/revoke
  when: facewire_known.state | default('revoked') != 'revoked'
