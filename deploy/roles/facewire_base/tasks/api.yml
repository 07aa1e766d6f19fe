---
# Sends facewire_request from the control machine, and registers the response as facewire_reply.
- name: Call the sink
  ansible.builtin.uri:
    url: "{{ facewire_api_url }}/api/v1{{ facewire_request.path }}"
    method: "{{ facewire_request.method | default('GET') }}"
    body: "{{ facewire_request.body | default(omit) }}"
    body_format: json
    headers:
      Authorization: Bearer {{ facewire_token }}
    ca_path: "{{ facewire_tls_authority or omit }}"
    use_proxy: false
    use_netrc: false
    status_code: [200, 201]
  delegate_to: localhost
  become: false
  no_log: true
  register: facewire_reply
  changed_when: "'method' in facewire_request"
  # The next task reports the failure, which no_log would hide here.
  failed_when: false

- name: Report why the call failed
  ansible.builtin.fail:
    msg: >-
      The call to {{ facewire_api_url }} failed: {{ facewire_reply.json.detail | default(facewire_reply.msg) }}.
      This machine must reach that address, and {{ facewire_secrets }} must be the directory that the sink was set up with.
  when: facewire_reply.status | default(0) not in [200, 201]
