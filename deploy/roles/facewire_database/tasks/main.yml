---
- name: Install PostgreSQL
  ansible.builtin.import_role:
    name: facewire_base
    tasks_from: packages.yml
  vars:
    facewire_packages: [postgresql]

- name: Find PostgreSQL's config directory
  ansible.builtin.command:
    argv: [runuser, -u, postgres, --, psql, -XAtc, SHOW hba_file]
    chdir: /
  register: facewire_hba_file
  changed_when: false

- name: Listen for the sinks
  ansible.builtin.copy:
    content: "listen_addresses = '*'\n"
    dest: "{{ facewire_hba_file.stdout | dirname }}/conf.d/facewire.conf"
    mode: "0644"
  notify: Restart PostgreSQL

- name: Allow only the sinks, and only over TLS
  ansible.builtin.blockinfile:
    path: "{{ facewire_hba_file.stdout }}"
    marker: "# {mark} Facewire's sinks"
    block: "{{ lookup('ansible.builtin.template', 'pg_hba.conf.j2') }}"
  notify: Reload PostgreSQL

- name: Test the password
  ansible.builtin.command:
    argv: [sh, -c, 'IFS= read -r PGPASSWORD; export PGPASSWORD; exec psql -Xwc "" -h localhost -U facewire facewire']
    stdin: "{{ facewire_database_password }}"
  register: facewire_login
  no_log: true
  changed_when: false
  failed_when: false

- name: Create the user and the database
  ansible.builtin.command:
    argv: [runuser, -u, postgres, --, psql, -Xq, --set=ON_ERROR_STOP=1]
    stdin: "{{ lookup('ansible.builtin.template', 'create.sql.j2') }}"
    chdir: /
  no_log: true
  changed_when: true
  when: facewire_login.rc != 0
