---
- name: Restart PostgreSQL
  ansible.builtin.systemd_service:
    name: postgresql.service
    state: restarted

- name: Reload PostgreSQL
  ansible.builtin.systemd_service:
    name: postgresql.service
    state: reloaded
