---
# Installs facewire_packages. apt's lists are tens of megabytes, so they are fetched only if a package is missing.
- name: Check for missing packages
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status}\\n'] + facewire_packages }}"
  register: facewire_installed
  changed_when: false
  failed_when: false
  check_mode: false

- name: Install packages
  ansible.builtin.apt:
    name: "{{ facewire_packages }}"
    install_recommends: false
    update_cache: true
    lock_timeout: 300
  when: facewire_installed.rc != 0 or facewire_installed.stdout_lines | unique != ['installed']
