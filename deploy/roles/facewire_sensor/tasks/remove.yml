---
# The sink comes first, so that a node which cannot be reached is still cut off.
- name: Find the node
  ansible.builtin.import_tasks: find.yml

- name: Cut it off
  ansible.builtin.import_tasks: revoke.yml

- name: Look for the service
  ansible.builtin.stat:
    path: /etc/systemd/system/facewire-sensor.service
  register: facewire_unit

- name: Stop the service
  ansible.builtin.systemd_service:
    name: facewire-sensor.service
    state: stopped
    enabled: false
  when: facewire_unit.stat.exists

- name: Delete its key, sightings and releases
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - /etc/facewire/sensor
    - /var/lib/facewire-sensor
    - /opt/facewire/sensor
    - /etc/systemd/system/facewire-sensor.service

- name: Have systemd forget it
  ansible.builtin.systemd_service:
    daemon_reload: true

- name: Delete its user
  ansible.builtin.user:
    name: facewire-sensor
    state: absent
