# Paste this at https://api.slack.com/apps, under Create New App > From a manifest.
display_information:
  name: Hermes
  description: A self-hosted AI agent
features:
  app_home:
    home_tab_enabled: false
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false # or nobody can send the bot a direct message
  bot_user:
    display_name: Hermes
    always_online: true
  slash_commands:
    - command: /hermes
      description: Give Hermes a command, or ask it something
      usage_hint: "[help | new | stop | a question]"
      should_escape: true
oauth_config:
  scopes:
    bot:
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - im:write
      - mpim:history
      - mpim:read
      - reactions:read
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      - reaction_added
      - reaction_removed
  interactivity:
    is_enabled: true
  org_deploy_enabled: false
  socket_mode_enabled: true
  token_rotation_enabled: false
