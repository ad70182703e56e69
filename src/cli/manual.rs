//! Completion scripts and the man page, both made from the definition of the command line.

use clap::CommandFactory;
use clap_mangen::Man;

use super::Cli;

pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "keyway", &mut script);
    script
}

/// One page with a section for each command, where clap_mangen would refer to a page for each.
pub fn man_page() -> std::io::Result<Vec<u8>> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let (whole, mut page) = (Man::new(command.clone()), Vec::new());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    for part in command.get_subcommands().filter(|part| !part.is_hide_set()) {
        let (man, mut sections) = (Man::new(part.clone()), Vec::new());
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        page.extend(format!(".SH \"KEYWAY {}\"\n", part.get_name().to_uppercase()).bytes());
        page.extend(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").bytes());
    }
    let codes = super::EXIT_CODES.lines().skip(1).filter_map(|line| line.trim().split_once("  "));
    page.extend(b".SH \"EXIT STATUS\"\n");
    page.extend(codes.flat_map(|(code, meaning)| format!(".TP\n{code}\n{meaning}\n").into_bytes()));
    page.extend(format!(".SH ENVIRONMENT\n{}\n", crate::config::VARIABLES_HELP.replace('-', "\\-")).bytes());
    Ok(page)
}
