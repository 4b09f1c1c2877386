# CPack runs this on the staged files. Debian compresses manual pages, and its zsh looks elsewhere.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
execute_process(COMMAND gzip -9n ${share}/man/man1/unpin.1 COMMAND_ERROR_IS_FATAL ANY)
