---
- name: Reload HAProxy
  ansible.builtin.systemd_service:
    name: haproxy.service
    state: reloaded
