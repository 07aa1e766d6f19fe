---
- name: Revoke the sensors named by --limit, and wipe Facewire from them
  hosts: sensors
  gather_facts: false
  become: true
  tasks:
    - name: Refuse to remove every sensor by default
      ansible.builtin.assert:
        that: ansible_limit is defined
        fail_msg: Name the sensors to remove, as in --limit gate
        quiet: true

    - name: Remove the sensor
      ansible.builtin.import_role:
        name: facewire_sensor
        tasks_from: remove.yml
