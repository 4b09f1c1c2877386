<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-unpin-snapshot">
    <comment>unpin snapshot</comment>
    <icon name="unpin"/>
    <glob pattern="*.unpin"/>
  </mime-type>
</mime-info>
