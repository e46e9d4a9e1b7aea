//! The display adapters that Windows has drivers for.

/// One adapter, in the words of its driver.
pub struct DisplayAdapter {
    pub name: String,
    pub provider: String,
    pub version: String,
}

#[cfg(windows)]
pub fn display_adapters() -> Vec<DisplayAdapter> {
    const DISPLAY_CLASS: &str = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}";
    let Ok(class) = windows_registry::LOCAL_MACHINE.open(DISPLAY_CLASS) else { return Vec::new() };
    // The class has other keys than its numbered drivers, and those lack these values.
    let adapter = |number: String| {
        let driver = class.open(number).ok()?;
        let value = |name: &str| driver.get_string(name).ok();
        Some(DisplayAdapter {
            name: value("DriverDesc")?,
            provider: value("ProviderName")?,
            version: value("DriverVersion")?,
        })
    };
    class.keys().into_iter().flatten().filter_map(adapter).collect()
}

#[cfg(not(windows))]
pub fn display_adapters() -> Vec<DisplayAdapter> {
    Vec::new()
}
